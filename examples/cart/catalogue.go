package main

import (
	"context"
	"errors"
	"fmt"
	"time"
)

var errNoSuchItem = errors.New("no such item")

type details struct {
	ID    int    `json:"id"`
	Name  string `json:"name"`
	Cents int    `json:"cents"`
}

type attributes map[string]string

// A catalogue is the two back ends that know about an item.
type catalogue interface {
	details(ctx context.Context, id int) (details, error)
	attributes(ctx context.Context, id int) (attributes, error)
}

// simulated makes up items 1 to 1,000, and takes its time as a remote service would.
type simulated struct{ latency time.Duration }

func (s simulated) details(ctx context.Context, id int) (details, error) {
	if err := s.lookUp(ctx, id); err != nil {
		return details{}, err
	}
	return details{ID: id, Name: fmt.Sprintf("Mug no. %d", id), Cents: 500 + id}, nil
}

func (s simulated) attributes(ctx context.Context, id int) (attributes, error) {
	if err := s.lookUp(ctx, id); err != nil {
		return nil, err
	}
	return attributes{"colour": []string{"red", "green", "blue"}[id%3]}, nil
}

func (s simulated) lookUp(ctx context.Context, id int) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(s.latency):
	}
	if id < 1 || id > 1000 {
		return errNoSuchItem
	}
	return nil
}
