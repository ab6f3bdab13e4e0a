site_name: jaxnn
theme:
  name: material
  font: false
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_source: false
            inherited_members: true
            docstring_options:
              warn_unknown_params: true
              warn_missing_types: false
markdown_extensions:
  - pymdownx.superfences
  - tables
validation:
  anchors: warn
  omitted_files: warn
nav:
  - index.md
  - tutorial.md
  - equations.md
  - Guides:
      - networks.md
      - training.md
      - initializers.md
      - comparing.md
      - which-range.md
      - fitting.md
      - real-tables.md
      - identification.md
      - matlab.md
      - onnx.md
      - performance.md
      - lanes.md
  - Evidence:
      - results.md
      - data.md
  - Reference:
      - glossary.md
      - architecture.md
      - file-format.md
      - api.md
