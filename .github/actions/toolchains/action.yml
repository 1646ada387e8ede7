name: Toolchains
description: Installs Rust, Node and Python, and caches the compiled dependencies.

runs:
  using: composite
  steps:
    - uses: dtolnay/rust-toolchain@1.95.0
      with:
        components: clippy, rustfmt
    - uses: Swatinem/rust-cache@v2
    - uses: actions/setup-node@v5
      with:
        node-version: 20
    - uses: actions/setup-python@v6
      with:
        python-version: "3.11"
