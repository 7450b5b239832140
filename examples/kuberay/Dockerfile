# From the checkout's root: docker build -f examples/kuberay/Dockerfile -t msq:0.1.0 .
FROM rayproject/ray:2.61.0-py312

COPY --chown=ray pyproject.toml constraints.txt README.md /home/ray/msq-source/
COPY --chown=ray msq /home/ray/msq-source/msq
COPY --chown=ray ingest /home/ray/msq-source/ingest
COPY --chown=ray segments /home/ray/msq-source/segments
RUN pip install --no-cache-dir --constraint msq-source/constraints.txt ./msq-source
