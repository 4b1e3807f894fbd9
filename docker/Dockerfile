# From the repository's root: docker build -f docker/Dockerfile -t pca-dask .
FROM python:3.13-slim AS build
ARG EXTRAS=s3
COPY . /source
# Bokeh draws the dashboard.
RUN python -m venv /opt/pca-dask \
    && /opt/pca-dask/bin/pip install --no-cache-dir "/source[${EXTRAS}]" "bokeh>=3.1,<4"

FROM python:3.13-slim
COPY --from=build /opt/pca-dask /opt/pca-dask
RUN useradd --uid 1000 --create-home pca && install -d -o pca -g pca /data
ENV PATH="/opt/pca-dask/bin:${PATH}"
USER 1000
WORKDIR /data
CMD ["pca-dask", "--help"]
