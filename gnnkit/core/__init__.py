"""Errors, ids, seeds, settings and safe files: what every other package stands on."""
