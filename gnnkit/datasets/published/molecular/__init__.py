"""The molecular benchmarks: OGB, Peptides and AQSOL."""
