package resilredis

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"
)

const useInstead = "use a Client, a FailoverClient or a ClusterClient"

// Clients are told apart by their methods, which a type that embeds one has too.
type (
	ring interface {
		SetAddrs(map[string]string)
	}
	multiDB interface {
		SetAutoFallback(bool)
	}
	cluster interface {
		ForEachMaster(context.Context, func(context.Context, *redis.Client) error) error
	}
)

// checkClient returns why keys could be lost through this client, if they could.
func checkClient(ctx context.Context, client redis.UniversalClient) error {
	switch c := client.(type) {
	case ring:
		return errors.New("a Ring forgets a shard's keys while that shard is down; " + useInstead)
	case multiDB:
		return errors.New("a MultiDBClient fails over to a database that may lack the keys; " + useInstead)
	case cluster:
		return c.ForEachMaster(ctx, func(ctx context.Context, master *redis.Client) error {
			if err := checkEviction(ctx, master); err != nil {
				return fmt.Errorf("the master at %s: %w", master.Options().Addr, err)
			}
			return nil
		})
	}
	if err := checkEviction(ctx, client); err != nil {
		return err
	}
	// A server that is in no cluster answers with an error.
	if info, err := client.ClusterInfo(ctx).Result(); err == nil && hasSeveralMasters(info) {
		return errors.New("the server is one of a cluster, whose other masters this client cannot check; use a ClusterClient")
	}
	return nil
}

func hasSeveralMasters(clusterInfo string) bool {
	_, rest, _ := strings.Cut(clusterInfo, "cluster_size:")
	var size int
	_, _ = fmt.Sscan(rest, &size)
	return size > 1
}

func checkEviction(ctx context.Context, server redis.UniversalClient) error {
	info := server.InfoMap(ctx, "memory")
	if err := info.Err(); err != nil {
		return fmt.Errorf("asking for INFO memory: %w; check its address, and that this user may run INFO", err)
	}
	limit, policy := info.Item("Memory", "maxmemory"), info.Item("Memory", "maxmemory_policy")
	if limit != "0" && policy != "" && policy != "noeviction" {
		return fmt.Errorf("its maxmemory-policy is %s, which evicts live keys; set it to noeviction", policy)
	}
	return nil
}
