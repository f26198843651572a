# Everything that make demo, test, lint and bench use. scripts/with-tools installs it.
name: pgdisk
channels:
  - conda-forge
dependencies:
  # The server
  - postgresql=18
  - pgvector
  # Building
  - c-compiler
  - cxx-compiler
  - make
  - pkg-config
  - libhwy
  - liburing
  # Tests; clang is for the sanitizers and libFuzzer
  - catch2=3
  - clangxx=21
  - compiler-rt=21
  - python=3.12
  - numpy
  - psutil
  - psycopg
  - pytest
  # The demo and the benchmark
  - h5py
  - matplotlib-base
  - scikit-image
  # Linters
  - clang-tools=21
  - mypy
  - ruff
  - shellcheck
  # The client libraries that test/server tries
  - pip
  - pip:
      - django
      - langchain-postgres
      - llama-index-vector-stores-postgres
      - pgvector
      - sqlalchemy
      # and what they embed text with
      - huggingface_hub
      - onnxruntime
      - tokenizers>=1
