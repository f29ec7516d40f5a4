package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/consumer/xconsumer"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"go.opentelemetry.io/collector/receiver/otlpreceiver"
	"go.opentelemetry.io/collector/receiver/receivertest"
	"go.opentelemetry.io/collector/receiver/xreceiver"
)

func readProfile(dictionary pprofile.ProfilesDictionary, profile pprofile.Profile) received {
	text := func(index int32) string { return dictionary.StringTable().At(int(index)) }
	found := received{Type: text(profile.PeriodType().TypeStrindex()), Labels: map[string]string{},
		TimeNs: int64(profile.Time()), ID: profile.ProfileID().String()}
	weight := int64(1)
	if text(profile.SampleType().TypeStrindex()) == "samples" {
		weight = profile.Period()
	}
	for _, sample := range profile.Samples().All() {
		frames := []string{}
		for _, index := range dictionary.StackTable().At(int(sample.StackIndex())).LocationIndices().All() {
			for _, line := range dictionary.LocationTable().At(int(index)).Lines().All() {
				frames = append(frames, text(dictionary.FunctionTable().At(int(line.FunctionIndex())).NameStrindex()))
			}
		}
		slices.Reverse(frames)
		found.Stacks = append(found.Stacks, stack{frames, sample.Values().At(0) * weight})
	}
	return found
}

func consume(_ context.Context, all pprofile.Profiles) error {
	for _, resource := range all.ResourceProfiles().All() {
		for _, scope := range resource.ScopeProfiles().All() {
			for _, profile := range scope.Profiles().All() {
				found := readProfile(all.Dictionary(), profile)
				for key, value := range resource.Resource().Attributes().All() {
					found.Labels[key] = value.AsString()
				}
				if err := report(found); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func awaitEnd() {
	ended, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	fmt.Println("ready")
	<-ended.Done()
}

func receiveOTLP(address string) error {
	ctx := context.Background()
	factory := otlpreceiver.NewFactory().(xreceiver.Factory)
	config := factory.CreateDefaultConfig()
	if err := confmap.NewFromStringMap(map[string]any{"protocols::http::endpoint": address}).Unmarshal(config); err != nil {
		return err
	}
	consumer, err := xconsumer.NewProfiles(consume)
	if err != nil {
		return err
	}
	receiver, err := factory.CreateProfiles(ctx, receivertest.NewNopSettings(factory.Type()), config, consumer)
	if err != nil {
		return err
	}
	if err := receiver.Start(ctx, componenttest.NewNopHost()); err != nil {
		return err
	}
	awaitEnd()
	return receiver.Shutdown(ctx)
}
