"""The paper's table: models by datasets."""
