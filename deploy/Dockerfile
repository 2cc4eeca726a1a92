# From the repository's root: docker build -f deploy/Dockerfile -t recalld .
FROM python:3.13-slim AS build
WORKDIR /source
COPY pyproject.toml README.md ./
COPY daemon daemon
COPY deploy/prometheus/alerts.yaml deploy/prometheus/
COPY deploy/grafana/dashboards deploy/grafana/dashboards
RUN python -m venv /opt/recalld && /opt/recalld/bin/pip install --no-cache-dir '.[all]'

FROM python:3.13-slim
COPY --from=build /opt/recalld /opt/recalld
RUN useradd --uid 10001 --create-home --home-dir /var/lib/recalld recalld
ENV PATH=/opt/recalld/bin:$PATH
USER 10001
WORKDIR /var/lib/recalld
EXPOSE 9721
HEALTHCHECK --interval=10s --start-period=30s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:9721/healthz')"]
ENTRYPOINT ["recalld"]
CMD ["demo", "--listen", "0.0.0.0:9721"]
