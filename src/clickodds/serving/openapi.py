"""The endpoints, and the OpenAPI document that is made from their types."""

from typing import Any, NamedTuple

import msgspec

from clickodds.serving import messages


class Endpoint(NamedTuple):
    summary: str
    request: Any  # the type of its body. With None it is a GET
    reply: Any  # None for one that is not of our making
    guarded: bool = True  # by the token, if there is one

    @property
    def method(self) -> str:
        return "POST" if self.request else "GET"


ENDPOINTS = {
    "/v1/predict": Endpoint("Score rows", messages.PredictRequest, messages.PredictReply),
    "/v1/rank": Endpoint(
        "Score, order and price the ads for one context", messages.RankRequest, messages.RankReply
    ),
    "/v1/explain": Endpoint(
        "Give each feature's share of a score", messages.ExplainRequest, messages.ExplainReply
    ),
    "/v1/model": Endpoint("Describe the model", None, messages.ModelReply),
    "/healthz": Endpoint("The worker is alive", None, messages.HealthReply, guarded=False),
    "/readyz": Endpoint("The worker is compiled and warm", None, messages.HealthReply, guarded=False),
    "/metrics": Endpoint("Prometheus metrics, summed over the workers", None, None),
    "/openapi.json": Endpoint("This document", None, None),
}


def document() -> dict[str, Any]:
    types = [
        messages.ErrorReply,
        *(kind for end in ENDPOINTS.values() for kind in (end.request, end.reply) if kind),
    ]
    schemas, components = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")
    content = {
        kind: {"content": {"application/json": {"schema": schema}}}
        for kind, schema in zip(types, schemas, strict=True)
    }

    def operation(endpoint: Endpoint) -> dict[str, Any]:
        return {
            "summary": endpoint.summary,
            "security": [{"token": []}, {}] if endpoint.guarded else [],
            **({"requestBody": {"required": True, **content[endpoint.request]}} if endpoint.request else {}),
            "responses": {
                "200": {"description": "Success", **content.get(endpoint.reply, {})},
                "4XX": {"description": "A fault in the request", **content[messages.ErrorReply]},
            },
        }

    return {
        "openapi": "3.1.0",
        "info": {"title": "clickodds", "version": "1"},
        "paths": {
            path: {endpoint.method.lower(): operation(endpoint)} for path, endpoint in ENDPOINTS.items()
        },
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }
