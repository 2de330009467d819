"""Sources for the files that DGL and PyG save."""
