"""A schema registry, by Confluent's REST API."""

from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.kafka import Kafka
from driftdesk.engine.read.messages import WriterSchema
from driftdesk.engine.system.kafka import secret

_TIMEOUT = 10
_NO_SUCH = (40401, 40402, 40403)
"""The registry's own codes for an unknown subject, version and id. Any other 404 is not its own."""


@dataclass
class Registry:
    url: str
    settings: Kafka
    _known: dict[int, WriterSchema] = field(default_factory=dict)

    def by_id(self, id: int) -> WriterSchema | None:
        if id not in self._known and (found := self._get(f"schemas/ids/{id}")):
            self._known[id] = self._schema(found | {"id": id})
        return self._known.get(id)

    def by_subject(self, subject: str, version: int | str = "latest") -> WriterSchema:
        if not (found := self._get(f"subjects/{quote(subject, safe='')}/versions/{version}")):
            raise DriftdeskError(
                f"The registry at {self.url} has no subject {subject}, in version {version}. A"
                " topic's is usually TOPIC-value."
            )
        return self._schema(found)

    def _schema(self, found: dict[str, Any]) -> WriterSchema:
        kind = found.get("schemaType") or "AVRO"
        needed = (found.get("references") or ()) if kind == "AVRO" else ()
        others = [self.by_subject(other["subject"], other["version"]) for other in needed]
        texts = dict.fromkeys(text for other in others for text in (*other.references, other.text))
        return WriterSchema(id=found["id"], type=kind, text=found["schema"], references=[*texts])

    def _get(self, path: str) -> dict[str, Any] | None:
        """Return a schema's document, or None if the registry says that it has no such thing."""
        import requests

        auth = None
        if variable := self.settings.registry_auth_env:
            user, _, password = secret(variable).partition(":")
            auth = user, password
        try:
            response = requests.get(f"{self.url.rstrip('/')}/{path}", auth=auth, timeout=_TIMEOUT)
            problem = f"it answered {response.status_code} {response.reason}, with no schema"
            answer = response.json()
            if response.ok and isinstance(answer, dict) and "schema" in answer:
                return answer
            if isinstance(answer, dict) and answer.get("error_code") in _NO_SUCH:
                return None
        except requests.JSONDecodeError:
            pass
        except requests.RequestException as error:
            problem = f"it did not answer ({type(error).__name__})"
        raise DriftdeskError(
            f"The schema registry at {self.url} failed: {problem}. Check its URL and credentials."
        )
