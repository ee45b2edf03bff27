service: serving.bento_service:Rigatino
include: [/pyproject.toml, /README.md, /serving/, /training/, /export/, /model_repository/]
exclude: [__pycache__/]
envs:
  - name: BENTOML_DO_NOT_TRACK
    value: "True"
