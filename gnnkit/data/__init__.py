"""Graph records, their schema, the HDF5 store, splits and the catalogue."""
