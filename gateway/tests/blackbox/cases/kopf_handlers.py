"""A Kopf operator with one validating and one mutating handler."""

import os

import kopf


@kopf.on.startup()
def serve(settings, **_):
    settings.admission.server = kopf.WebhookServer(
        addr="127.0.0.1",
        port=int(os.environ["PORT"]),
        certfile=os.environ["CERTIFICATE"],
        pkeyfile=os.environ["KEY"],
    )


@kopf.on.validate("pods", id="validate")
def refuse_latest(spec, warnings, **_):
    warnings.append("seen by Kopf")
    if any(container["image"].endswith(":latest") for container in spec["containers"]):
        raise kopf.AdmissionError("the latest tag is not allowed", code=403)


@kopf.on.mutate("pods", id="mutate")
def copy_team(labels, patch, **_):
    patch.metadata.annotations["example.com/team"] = labels.get("team", "none")
