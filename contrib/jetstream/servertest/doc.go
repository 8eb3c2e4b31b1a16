// Package servertest tests and times package jetstream against real NATS servers, which it starts on
// 127.0.0.1. It is a module of its own, so that users of that package do not depend on the server.
package servertest
