ARG PYTHON=python:3.11-slim

FROM ${PYTHON} AS build
# Optional parts, such as [postgres,cluster].
ARG EXTRAS="[postgres]"
WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY service service
RUN python -m venv /opt/knnd \
    && /opt/knnd/bin/pip install --no-cache-dir --constraint constraints.txt ".${EXTRAS}"

FROM ${PYTHON} AS base
RUN useradd --uid 10001 --no-create-home --shell /usr/sbin/nologin knnd \
    && install --directory --owner knnd --group knnd --mode 700 /data /cache /reports
ENV PATH=/opt/knnd/bin:$PATH PYTHONUNBUFFERED=1

FROM build AS build-load-tests
RUN /opt/knnd/bin/pip install --no-cache-dir --constraint constraints.txt ".[load]"

FROM base AS load-tests
COPY --from=build-load-tests /opt/knnd /opt/knnd
WORKDIR /app
COPY load_tests load_tests
USER 10001
ENTRYPOINT ["python", "-m", "load_tests", "--report", "/reports/report.html"]

FROM build AS build-kernels
RUN /opt/knnd/bin/python -m knnd.precompile /opt/knnd/kernels

FROM base AS service
COPY --from=build-kernels /opt/knnd /opt/knnd
# The usual kernels are in the image. Any other is compiled when it is first needed, and kept in /cache.
ENV KNND_HOST=0.0.0.0 KNND_DATA_DIR=/data KNND_PREBUILT_DIR=/opt/knnd/kernels KNND_CACHE_DIR=/cache
VOLUME ["/data", "/cache"]
USER 10001
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=120s CMD ["python", "-c", \
    "import http.client, os; server = http.client.HTTPConnection('127.0.0.1', int(os.environ.get('KNND_PORT', 8000))); server.request('GET', '/ready'); exit(server.getresponse().status != 200)"]
ENTRYPOINT ["knnd"]
CMD ["serve"]
