"""The statistics that detectors share. They measure, and write no findings."""
