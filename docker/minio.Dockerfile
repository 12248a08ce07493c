# MinIO no longer publishes images, so this holds conda-forge's build, which the tests run with.
FROM mambaorg/micromamba:2
RUN micromamba install --yes --name base --channel conda-forge minio-server=2025.01.20.14.49.07 curl \
    && micromamba clean --all --yes
USER root
RUN install --directory --owner "$MAMBA_USER" /data
USER $MAMBA_USER
ENV PATH=/opt/conda/bin:$PATH
