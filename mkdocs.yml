site_name: gaussjax
site_dir: build/site
strict: true
theme:
  name: readthedocs
  highlightjs: false
nav:
  - index.md
  - Guides:
      - gaussians.md
      - estimation.md
      - regression.md
      - classification.md
      - gaussian-processes.md
      - scaling.md
  - Ecosystem:
      - scikit-learn.md
      - composing.md
      - saving-and-plots.md
      - moving-over.md
  - Reference:
      - precision-and-errors.md
      - reference.md
      - performance.md
      - architecture.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            filters: ["!^_", "^__call__$"]
            inherited_members: true
            merge_init_into_class: true
            show_root_heading: true
            show_source: false
