version: v2
lint:
  use: [STANDARD]
breaking:
  # The generated Go is public too, so nothing may be renamed or removed, though it may move to another file.
  use: [PACKAGE]
