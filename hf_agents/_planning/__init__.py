"""Dynamic programming: `robust/` bounds values over sets of models, and `exact/` solves known ones."""
