"""Shape, chunks, type, k and budget in; a plan out. Nothing here reads or writes."""
