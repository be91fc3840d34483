"""The bytes of snapshots and changes, wherever they are kept. docs/storage.md specifies them."""
