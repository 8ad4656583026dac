"""From a manifest to a report. Every score is computed here, from judgments."""
