"""`Model`: a program on data. It owns the terms, their roles and units, and what is shared."""
