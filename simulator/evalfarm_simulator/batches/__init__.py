"""The batch APIs of OpenAI and Anthropic, in front of the simulated models."""
