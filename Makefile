TOOL := go tool -modfile=tools/go.mod

.PHONY: build generate lint protodeps

build:
	CGO_ENABLED=0 go build -trimpath -o bin/ ./cmd/...

generate: protodeps
	$(TOOL) buf format --write proto
	$(TOOL) buf generate
	$(TOOL) buf generate --template buf.gen.rest.yaml

lint: protodeps
	$(TOOL) buf lint proto
	go vet ./...
	$(TOOL) golangci-lint run ./...

protodeps:
	go -C tools run ./protodeps ../.protodeps
