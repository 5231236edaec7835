// Package openapi holds the REST API's OpenAPI document.
package openapi

import _ "embed" // for the document

// Document is the OpenAPI 2 description of the REST API, in JSON.
//
//go:embed nodepoold.swagger.json
var Document string
