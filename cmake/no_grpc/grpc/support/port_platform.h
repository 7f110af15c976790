// Every gRPC header includes this one. The core is compiled with this folder ahead of gRPC's own.
#error "Only src/grpc, src/cli and python may include a gRPC header."
