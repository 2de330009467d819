"""Studies: reading them, planning their runs, and deciding their grids."""
