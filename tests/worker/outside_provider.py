"""A provider as another package would write it: one file, using only the public names."""

from evalfarm.providers import HttpProvider, Reply, Traits, malformed


class Acme(HttpProvider):
    traits = Traits(default_max_tokens=512, text_only=True)

    def url(self, endpoint):
        return f"{endpoint.model.base_url}/generate"

    async def auth(self, endpoint, content):
        return {"x-acme-key": endpoint.key} if endpoint.key else {}

    def body(self, call, settings):
        return {
            "engine": call.model.name,
            "preamble": call.request.system,
            "turns": [[line.role, line.content] for line in call.request.messages],
            "limit": call.model.max_tokens,
        }

    def reply(self, body):
        if not isinstance(body.get("text"), str):
            raise malformed("The response has no text.")
        return Reply(
            body["text"],
            "cut_off" if body.get("truncated") else "complete",
            served_model=body.get("engine"),
            input_tokens=body.get("read"),
            output_tokens=body.get("written"),
        )
