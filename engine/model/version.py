"""The release of driftdesk, which each report of a batch records."""

VERSION = "0.1.0"
