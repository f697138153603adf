site_name: reasoning-memory
use_directory_urls: false  # The site then opens from the disk, with no server.
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

hooks: [docs/command_reference.py]
exclude_docs: |
  *.py
  __pycache__/

theme:
  name: material
  font: false  # Nothing is fetched from another host.
  features: [content.code.copy, navigation.sections, navigation.footer]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., backends, agent]
          options:
            extensions: [griffe_sphinx]  # Reads the `#:` comments above fields.
            docstring_section_style: list
            docstring_options:
              warn_missing_types: false
              warn_unknown_params: false  # The agents take theirs through `**options`.
            filters: ["!^_", "!^model_config$"]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - index.md
  - tutorial.md
  - Record:
      - coding-agents.md
      - frameworks.md
      - mcp.md
      - Your own code: recording.md
      - agent.md
      - moving-data.md
  - Find and learn:
      - finding.md
      - viewer.md
      - recall.md
      - lessons.md
  - Run it:
      - server.md
      - http-api.md
      - backends.md
      - upgrading.md
  - Reference:
      - reference/commands.md
      - reference/store.md
      - reference/models.md
      - reference/integrations.md
      - reference/formats.md
      - reference/agent.md
      - reference/backends.md
      - reference/backend.md
      - guarantees.md
      - performance.md
  - Work on it:
      - writing-a-backend.md
      - contributing.md
