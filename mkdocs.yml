# `make docs` builds this into build/site. tools/manual.py adds the pages, in the order of the README's table.
site_name: typedtensor
site_dir: build/site
use_directory_urls: false  # so that its pages also open from the disk; search needs a server
hooks: [tools/manual.py]

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, search.highlight]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search:
      separator: '[\s\-.,:()]+'
  - mkdocstrings:
      handlers:
        python:
          options:
            force_inspection: true  # a tensor's methods are functions of `_ops`, which its class binds
            docstring_style: null
            extensions: [tools/manual.py]
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            show_bases: false
            show_if_no_docstring: true
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
