"""Everything durable. docs/store.md describes the format."""
