//go:build e2e

// Package kubeclient writes to a Kubernetes API as its clients do.
package kubeclient

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"
)

// A Client is what a kubeconfig describes.
type Client struct {
	Server, CAs string
	TLS         *tls.Config
	HTTP        *http.Client
}

// Read reads a kubeconfig that Drover wrote.
func Read(path string) (*Client, error) {
	var file struct {
		Clusters []struct {
			Cluster struct {
				Server string
				CAs    []byte `json:"certificate-authority-data"`
			}
		}
		Users []struct {
			User struct {
				Cert []byte `json:"client-certificate-data"`
				Key  []byte `json:"client-key-data"`
			}
		}
	}
	text, err := os.ReadFile(path)
	if err = errors.Join(err, json.Unmarshal(text, &file)); err != nil {
		return nil, err
	}
	cluster, user := file.Clusters[0].Cluster, file.Users[0].User
	pair, err := tls.X509KeyPair(user.Cert, user.Key)
	config := &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(cluster.CAs)
	transport := &http.Transport{TLSClientConfig: config.Clone(), ForceAttemptHTTP2: true}
	return &Client{cluster.Server, string(cluster.CAs), config, &http.Client{Transport: transport, Timeout: 2 * time.Second}}, err
}

// Served returns the certificate that an address presents, verified for a name.
func (c *Client) Served(address, name string) (*x509.Certificate, error) {
	config := c.TLS.Clone()
	config.ServerName = name
	conn, err := tls.Dial("tcp", address, config)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return conn.ConnectionState().PeerCertificates[0], nil
}

// Create makes a ConfigMap. It takes a conflict for an earlier try that landed.
func (c *Client) Create(name string) error {
	body := fmt.Sprintf(`{"metadata":{"name":%q,"labels":{"written":"yes"}}}`, name)
	response, err := c.HTTP.Post(c.Server+"/api/v1/namespaces/default/configmaps", "application/json", strings.NewReader(body))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusCreated && response.StatusCode != http.StatusConflict {
		return fmt.Errorf("%s: %s", response.Status, answer)
	}
	return nil
}

// Created returns the names of all that Create has made.
func (c *Client) Created() (names []string, err error) {
	patient := &http.Client{Transport: c.HTTP.Transport, Timeout: time.Minute}
	response, err := patient.Get(c.Server + "/api/v1/namespaces/default/configmaps?labelSelector=written")
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, errors.New(response.Status)
	}
	var list struct {
		Items []struct{ Metadata struct{ Name string } }
	}
	err = json.NewDecoder(response.Body).Decode(&list)
	for _, item := range list.Items {
		names = append(names, item.Metadata.Name)
	}
	return names, err
}
