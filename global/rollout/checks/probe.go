package checks

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

const maxAnswerBytes = 4 << 20

// errNoData marks an attempt that says nothing about the revision. It is neither a pass nor a failure.
var errNoData = errors.New("no data")

// newClient connects afresh for each attempt, as a new client of the service would.
func newClient() *http.Client {
	return &http.Client{
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true},
		// A redirect to a login or a maintenance page is not the service answering.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// Get makes one attempt at an HTTP check, and returns nil if it passes.
func Get(ctx context.Context, address string, timeout time.Duration) error {
	check := &pb.Check{Kind: &pb.Check_Http{Http: &pb.HttpCheck{Url: address}}, Timeout: durationpb.New(timeout)}
	return attempt(ctx, newClient(), check, strings.NewReplacer())
}

// attempt runs a check once, and returns nil if it passes.
func attempt(ctx context.Context, client *http.Client, check *pb.Check, expand *strings.Replacer) error {
	ctx, cancel := context.WithTimeout(ctx, check.GetTimeout().AsDuration())
	defer cancel()
	if prometheus := check.GetPrometheus(); prometheus != nil {
		return query(ctx, client, prometheus, expand)
	}
	status, _, err := get(ctx, client, expand.Replace(check.GetHttp().GetUrl()))
	if err == nil && status/100 != 2 {
		err = fmt.Errorf("the answer was HTTP %d", status)
	}
	return err
}

func get(ctx context.Context, client *http.Client, address string) (status int, body []byte, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return 0, nil, err
	}
	response, err := client.Do(request)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		return 0, nil, withURL.Err // The check's name says which it was.
	} else if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes))
	return response.StatusCode, body, err
}

// An answer is what Prometheus returns for an instant query.
type answer struct {
	Error string `json:"error"`
	Data  struct {
		ResultType string          `json:"resultType"`
		Result     json.RawMessage `json:"result"`
	} `json:"data"`
}

// A sample is a time, which is a number, and a value, which is a string.
type sample [2]json.RawMessage

func query(ctx context.Context, client *http.Client, check *pb.PrometheusCheck, expand *strings.Replacer) error {
	address := strings.TrimRight(expand.Replace(check.GetUrl()), "/") + "/api/v1/query?query=" + url.QueryEscape(expand.Replace(check.GetQuery()))
	status, body, err := get(ctx, client, address)
	if err != nil {
		return fmt.Errorf("%w: %w", errNoData, err)
	}
	var a answer
	err = json.Unmarshal(body, &a)
	switch {
	case err == nil && (status == http.StatusBadRequest || status == http.StatusUnprocessableEntity):
		return fmt.Errorf("the query was refused: %s", a.Error) // Waiting cannot mend it.
	case err != nil || status != http.StatusOK:
		return fmt.Errorf("%w: the answer, HTTP %d, is not a query result", errNoData, status)
	}
	samples, err := a.samples()
	if err != nil {
		return err
	}
	return judge(check, samples)
}

func (a answer) samples() ([]sample, error) {
	switch a.Data.ResultType {
	case "scalar":
		var s sample
		err := json.Unmarshal(a.Data.Result, &s)
		return []sample{s}, err
	case "vector":
		var series []struct {
			Value sample `json:"value"`
		}
		err := json.Unmarshal(a.Data.Result, &series)
		samples := make([]sample, len(series))
		for i, s := range series {
			samples[i] = s.Value
		}
		return samples, err
	}
	return nil, fmt.Errorf("the query yields a %.20q, not a scalar or a vector", a.Data.ResultType)
}

// judge lets a sample out of bounds outweigh one that is not a number.
func judge(check *pb.PrometheusCheck, samples []sample) error {
	if len(samples) == 0 {
		return fmt.Errorf("%w: the query matches nothing", errNoData)
	}
	var unknown error
	for _, s := range samples {
		value, err := strconv.ParseFloat(strings.Trim(string(s[1]), `"`), 64)
		switch {
		case err != nil || math.IsNaN(value):
			unknown = fmt.Errorf("%w: a value is not a number", errNoData)
		case check.Min != nil && value < check.GetMin():
			return fmt.Errorf("%g is below the minimum, %g", value, check.GetMin())
		case check.Max != nil && value > check.GetMax():
			return fmt.Errorf("%g is above the maximum, %g", value, check.GetMax())
		}
	}
	return unknown
}
