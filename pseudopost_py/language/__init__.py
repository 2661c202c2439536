"""Stan text in, Stan text out: the grammar, the data flow, and the rewrite into terms."""
