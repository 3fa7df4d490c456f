# The same files and settings as `make image`, for those who build with BuildKit:
#   docker buildx build --platform linux/amd64,linux/arm64 --build-arg VERSION=1.0 --tag NAME --push .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
RUN apt-get update && apt-get install --yes --no-install-recommends libcap2-bin
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
ARG VERSION=dev
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /image/muster ./cmd/muster
# Without the file capability, a user other than root loses the pod's NET_BIND_SERVICE at exec.
RUN cd /image \
 && setcap cap_net_bind_service=+ep muster \
 && install -D -m 644 /etc/ssl/certs/ca-certificates.crt etc/ssl/certs/ca-certificates.crt \
 && mkdir -p usr/local/bin \
 && for name in coredns kube-dns usr/local/bin/coredns usr/local/bin/muster; do ln -s /muster $name; done

FROM scratch
ARG VERSION=dev
LABEL org.opencontainers.image.title=Muster org.opencontainers.image.version=$VERSION
COPY --from=build /image/ /
ENV PATH=/usr/local/bin
USER 65532:65532
WORKDIR /
EXPOSE 53/udp 53/tcp
ENTRYPOINT ["/muster"]
