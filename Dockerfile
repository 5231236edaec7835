FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION
RUN CGO_ENABLED=0 go build -trimpath -ldflags="-s -w -X github.com/nodepoold/nodepoold/internal/buildinfo.version=$VERSION" -o rootfs/nodepoold ./cmd/nodepoold
RUN mkdir -p rootfs/var/lib/nodepoold && mkdir -m 1777 rootfs/tmp
RUN install -D -m 644 /etc/ssl/certs/ca-certificates.crt rootfs/etc/ssl/certs/ca-certificates.crt
RUN chown 65532:65532 rootfs/var/lib/nodepoold

FROM scratch
COPY --from=build /src/rootfs /
USER 65532:65532
# SQLite's default folder, data, is made here.
WORKDIR /var/lib/nodepoold
EXPOSE 8080 9090
ENTRYPOINT ["/nodepoold"]
CMD ["serve", "--config=/etc/nodepoold/config.yaml", "--http-addr=:8080", "--grpc-addr=:9090"]
