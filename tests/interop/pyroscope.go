package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"

	"connectrpc.com/connect"
	"github.com/google/pprof/profile"
	pushv1 "github.com/grafana/pyroscope/api/gen/proto/go/push/v1"
	"github.com/grafana/pyroscope/api/gen/proto/go/push/v1/pushv1connect"
	"github.com/grafana/pyroscope/api/gen/proto/go/querier/v1/querierv1connect"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

type pusher struct{}

func (pusher) Push(_ context.Context, request *connect.Request[pushv1.PushRequest]) (*connect.Response[pushv1.PushResponse], error) {
	for _, series := range request.Msg.Series {
		for _, raw := range series.Samples {
			parsed, err := profile.ParseData(raw.RawProfile)
			if err != nil {
				return nil, connect.NewError(connect.CodeInvalidArgument, err)
			}
			found := received{Type: parsed.SampleType[0].Type, Labels: map[string]string{}, TimeNs: parsed.TimeNanos, ID: raw.ID}
			for _, pair := range series.Labels {
				found.Labels[pair.Name] = pair.Value
			}
			for _, sample := range parsed.Sample {
				frames := []string{}
				for _, location := range sample.Location {
					for _, line := range location.Line {
						frames = append(frames, line.Function.Name)
					}
				}
				slices.Reverse(frames)
				found.Stacks = append(found.Stacks, stack{frames, sample.Value[0]})
			}
			if err := report(found); err != nil {
				return nil, err
			}
		}
	}
	return connect.NewResponse(&pushv1.PushResponse{}), nil
}

func receivePushes(address string) error {
	routes := http.NewServeMux()
	routes.Handle(pushv1connect.NewPusherServiceHandler(pusher{}))
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: routes}
	go server.Serve(listener)
	awaitEnd()
	return server.Shutdown(context.Background())
}

// A method takes the token and the request as JSON.
type method func(token, request string) (proto.Message, error)

func wrap[In, Out any](send func(context.Context, *connect.Request[In]) (*connect.Response[Out], error)) method {
	return func(token, text string) (proto.Message, error) {
		request := connect.NewRequest(new(In))
		request.Header().Set("Authorization", "Bearer "+token)
		if err := protojson.Unmarshal([]byte(text), any(request.Msg).(proto.Message)); err != nil {
			return nil, err
		}
		response, err := send(context.Background(), request)
		if err != nil {
			return nil, err
		}
		return any(response.Msg).(proto.Message), nil
	}
}

func call(inJSON bool, url, token, name, request string) error {
	options := []connect.ClientOption{connect.WithSendGzip()}
	if inJSON {
		options = append(options, connect.WithProtoJSON())
	}
	client := querierv1connect.NewQuerierServiceClient(http.DefaultClient, url, options...)
	response, err := map[string]method{
		"ProfileTypes":           wrap(client.ProfileTypes),
		"LabelNames":             wrap(client.LabelNames),
		"LabelValues":            wrap(client.LabelValues),
		"Series":                 wrap(client.Series),
		"GetProfileStats":        wrap(client.GetProfileStats),
		"SelectSeries":           wrap(client.SelectSeries),
		"SelectMergeStacktraces": wrap(client.SelectMergeStacktraces),
		"SelectMergeProfile":     wrap(client.SelectMergeProfile),
		"SelectMergeSpanProfile": wrap(client.SelectMergeSpanProfile),
		"Diff":                   wrap(client.Diff),
	}[name](token, request)
	if err != nil {
		return err
	}
	fmt.Println(protojson.Format(response))
	return nil
}
