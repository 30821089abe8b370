"""Everything durable. docs/reference/store.md describes the format."""
