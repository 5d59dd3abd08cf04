"""The release of driftdesk, which each judgement of a batch records."""

VERSION = "0.1.0"
