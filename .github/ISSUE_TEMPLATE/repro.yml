name: A wrong or missing finding
description: driftsim raised a false alarm, missed a fault, or could not finish a trial.
labels: [bug]
body:
  - type: markdown
    attributes:
      value: |
        A bundle lets us run exactly what you ran. It holds the scenario, the charts, the program versions and the
        recording, with placeholders for the secrets that driftsim recognises. See docs/guides/repro.md.

        ```sh
        driftsim upgrade old new --save issue.scenario.yaml
        driftsim bundle issue.scenario.yaml --output issue.driftsim.tgz
        tar -tzf issue.driftsim.tgz
        ```

        Put your own charts and flags in the first line, or leave it out if you have a scenario.
  - type: textarea
    id: what
    attributes:
      label: What did driftsim say, and what should it have said?
    validations:
      required: true
  - type: textarea
    id: bundle
    attributes:
      label: Bundle
      description: Drop the .driftsim.tgz file here. If you cannot share the charts, say so and paste the report.
    validations:
      required: true
  - type: textarea
    id: doctor
    attributes:
      label: Output of `driftsim --version` and `driftsim doctor`
      render: text
  - type: checkboxes
    id: secrets
    attributes:
      label: Secrets
      options:
        - label: I have read what I am attaching, and it may be public.
          required: true
