site_name: coevo
strict: true
site_dir: dist/manual
use_directory_urls: false # so that the pages open with no server
validation:
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn
theme:
  name: readthedocs
  highlightjs: false # it would load from another site
extra_css: [manual.css]
nav:
  - Start here: index.md
  - How coevo works: loop.md
  - The verdict: verdict.md
  - Which recipe to choose: choosing.md
  - Results: results.md
  - Tutorials:
      - Sort texts: classify.md
      - Extract fields: extract.md
      - SQL: sql.md
      - Call tools: your-tools.md
      - Word problems: word-problems.md
      - Documents: closed-book.md
      - A library: library.md
      - Search: search.md
      - Images: images.md
      - Games: environments.md
      - Tasks with no checker: open-tasks.md
      - Your own checker: checkers.md
      - Labels: labels.md
      - Prompts and skills: agents.md
  - Your data and your model:
      - jobs.md
      - data.md
      - documents.md
      - grading.md
      - models.md
      - judges.md
      - export.md
  - Running:
      - running.md
      - settings.md
      - tables.md
      - prefect.md
      - mlflow.md
      - operations.md
      - sandbox.md
  - Machines:
      - hardware.md
      - memory.md
      - training.md
      - workers.md
      - servers.md
      - performance.md
  - Methods:
      - r-zero.md
      - recipes.md
      - code-recipes.md
      - corpus-recipes.md
      - revision.md
      - brevity.md
      - teams.md
      - distillation.md
      - critics.md
  - Extending coevo:
      - extending.md
      - recipe-parts.md
      - architecture.md
      - reference.md
