# From the top of the checkout: docker build -f deploy/docker/Dockerfile -t kernelgate .
FROM debian:12-slim AS build
WORKDIR /source
COPY . .
RUN tools/install-packages build && make deb

FROM debian:12-slim
COPY --from=build /source/build/*.deb /tmp/
# The user comes first, so that it has a number that orchestrators can check.
RUN useradd --uid 10001 --create-home --home-dir /var/lib/kernelgate kernelgate \
    && apt-get update \
    && apt-get install -y --no-install-recommends /tmp/kernelgate_*.deb fonts-noto-cjk locales-all skopeo umoci \
    && rm -rf /var/lib/apt/lists/* /tmp/kernelgate_*.deb \
    && kernelgate prepare --state-dir /opt/kernelgate
ENV KERNELGATE_PYTHON_PATH=/opt/kernelgate/python/bin/python \
    KERNELGATE_STATE_DIR=/var/lib/kernelgate \
    KERNELGATE_GATEWAY_LISTEN=0.0.0.0:8787
USER 10001
VOLUME /var/lib/kernelgate
EXPOSE 8787
ENTRYPOINT ["kernelgate"]
CMD ["up"]
