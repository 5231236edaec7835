package tke

import (
	"encoding/base64"
	"math/big"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestImageNames(t *testing.T) {
	for name, want := range map[string]string{
		"tlinux2.4x86_64":               "tencentos 2.4 X86_64",
		"tlinux2.4(tkernel4)arm_64":     "tencentos 2.4 ARM64 4",
		"tlinux4_x86_64_public":         "tencentos 4 X86_64",
		"ubuntu16.04.1 LTSx86_64":       "ubuntu 16.04.1 X86_64",
		"centos7.6.0_x64 GPU":           "centos 7.6.0 X86_64 gpu",
		"tlinux2.4(tkernel4)x86_64_HCC": "X86_64 4",
		"tlinux_xxx":                    "X86_64",
	} {
		i := publicImage(osImage{OsName: name})
		got := []string{i.GetOs().GetFamily(), i.GetOs().GetVersion(), i.GetArchitecture().String(), i.GetBuild()}
		if i.GetGpu() {
			got = append(got, "gpu")
		}
		same(t, name, strings.Fields(strings.Join(got, " ")), strings.Fields(want))
	}
}

func TestRank(t *testing.T) {
	var ranks []int32
	for _, family := range []string{"S8", "S6", "SA5", "S2", "S5se", "M8", "C6", "GN7"} {
		r, onlyByName := rank(family)
		same(t, family+" must be named", onlyByName, false)
		ranks = append(ranks, r)
	}
	if !slices.IsSorted(ranks) {
		t.Errorf("the ranks are %v", ranks)
	}
	for _, family := range []string{"BMS5", "HCCPNV4h", "IT5", "D3", "FX4", ""} {
		_, onlyByName := rank(family)
		same(t, family+" must be named", onlyByName, true)
	}
}

func FuzzPublicImage(f *testing.F) {
	for _, seed := range []string{"tlinux2.4(tkernel4)x86_64", "ubuntu16.04.1 LTSx86_64", "centos7.8.0_x64", "", "7."} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) {
		image := publicImage(osImage{OsName: name})
		if os := image.GetOs(); image.GetName() != name || (os != nil && (os.GetFamily() == "" || !strings.Contains(name, os.GetVersion()))) {
			t.Errorf("%q reads as %v", name, image)
		}
	})
}

func FuzzDecimal(f *testing.F) {
	for _, seed := range []string{"0.0450", "010", "0.000", "100", "1.5"} {
		f.Add(seed)
	}
	valid := regexp.MustCompile(`^[0-9]{1,9}(\.[0-9]{1,9})?$`)
	f.Fuzz(func(t *testing.T, amount string) {
		got := decimal(amount)
		if !valid.MatchString(amount) {
			return
		}
		before, _ := new(big.Rat).SetString(amount)
		after, _ := new(big.Rat).SetString(got)
		if !valid.MatchString(got) || before.Cmp(after) != 0 || got != decimal(before.FloatString(9)) {
			t.Errorf("%q became %q", amount, got)
		}
	})
}

func FuzzScript(f *testing.F) {
	for _, seed := range []string{"#!/bin/sh\necho 'hé'\n", "date", "ZGF0ZQ==", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, script string) {
		if got := decodeScript(base64.StdEncoding.EncodeToString([]byte(script))); utf8.ValidString(script) && got != script {
			t.Errorf("encoded, %q reads back as %q", script, got)
		}
		if got := decodeScript("#!" + script); got != "#!"+script {
			t.Errorf("plain, %q reads back as %q", "#!"+script, got)
		}
	})
}

func FuzzCloudError(f *testing.F) {
	f.Add("FailedOperation.AsCommon", "Code=LimitExceeded.SpotQuota, Message=no")
	f.Add("InternalError.AsCommon", "InternalError.AsCommon")
	f.Add("..", "")
	f.Fuzz(func(t *testing.T, code, message string) {
		if e := cloudError(code, message); e.Problem().Reason == "" || e.Code != code || !strings.HasPrefix(e.Message, message) {
			t.Errorf("got %#v", e)
		}
	})
}
