"""Features derived from structure, computed once and stored beside a dataset."""
