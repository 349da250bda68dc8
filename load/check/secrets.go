package check

import (
	"encoding/base64"
	"encoding/json"
	"html"
	"iter"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// maxQuote is how many characters of an answer a report shows.
	maxQuote = 160
	// maxSearched bounds the work of quoting a large answer.
	maxSearched = 4 << 10
	// piece is the shortest part of a secret that is hidden by itself, as when
	// a server echoes the first characters of a token.
	piece = 12
	// A secret shorter than wordSize is hidden only as a whole word, or a saved
	// "1" would take a digit out of every number.
	wordSize = 4
	mask     = "***"
)

// Secrets are the values that no quote may show.
type Secrets []string

const secretNames = `(?i)auth(?:oriz|ent|\b|_)|pass(?:w|phrase|code|\b|_)|keys?(?:\b|_)|secret|token|cookie|session|credential|signature`

// SecretName matches the name of a header, a column or a JSON key whose value
// is likely a secret.
var SecretName = regexp.MustCompile(secretNames)

// secretField matches such a key with its value, in JSON or in a query. Only in
// a query is code a secret, OAuth's; in JSON it names an error.
var secretField = regexp.MustCompile(`(?:` + secretNames + `)[\w-]*"\s*:\s*"((?:[^"\\]|\\.)+)|(?:(?:` + secretNames + `)[\w-]*|[?&]code)=([^\s&;"'<>]+)`)

// secretSpans yields where each such value begins and ends.
func secretSpans(text string) iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		for _, at := range secretField.FindAllStringSubmatchIndex(text, -1) {
			if !yield(max(at[2], at[4]), max(at[3], at[5])) {
				return
			}
		}
	}
}

// SecretsIn returns the values that a request's body or query gives under a [SecretName].
func SecretsIn(text string) (found Secrets) {
	text = text[:min(len(text), maxSearched)]
	for begin, end := range secretSpans(text) {
		decoded, _ := url.QueryUnescape(text[begin:end])
		found = append(found, text[begin:end], decoded)
	}
	return found
}

// Body quotes the start of an answer's body.
func (s Secrets) Body(a *Answer) string {
	if quoted := s.Quote(view(a.Body)); quoted != "" {
		return quoted
	}
	return "an empty body"
}

// Quote returns the start of a server's text on one line. It hides the secrets,
// in the spellings that servers echo, and whatever else looks like a token.
func (s Secrets) Quote(text string) string {
	cut := len(text) > maxSearched
	text = strings.ToValidUTF8(s.Hide(text[:min(len(text), maxSearched)]), "\ufffd")
	quote := []rune(strings.Join(strings.Fields(text), " "))
	if len(quote) > maxQuote {
		quote, cut = quote[:maxQuote], true
	}
	if cut {
		quote = append(quote, '…')
	}
	return string(quote)
}

// Hide puts *** in place of the secrets.
func (s Secrets) Hide(text string) string {
	h := newHider(text)
	for _, secret := range s {
		h.hideSpellings(secret)
	}
	for begin, end := range secretSpans(text) {
		h.hide(begin, end)
	}
	for _, at := range longWord.FindAllStringIndex(text, -1) {
		if looksRandom(text[at[0]:at[1]]) {
			h.hide(at[0], at[1])
		}
	}
	return h.String()
}

var longWord = regexp.MustCompile(`[\w+-]{20,}=*`)

// looksRandom tells a token from a long name, by how often it goes from
// letters to digits and back.
func looksRandom(word string) bool {
	changes := 0
	for i := 1; i < len(word); i++ {
		if unicode.IsDigit(rune(word[i])) != unicode.IsDigit(rune(word[i-1])) {
			changes++
		}
	}
	return changes >= 3
}

// hider marks the bytes of a text that must not be shown.
type hider struct {
	text   string
	hidden []bool
	pieces map[string][]int // where each piece of the text begins
}

func newHider(text string) *hider {
	h := &hider{text: text, hidden: make([]bool, len(text)), pieces: map[string][]int{}}
	for i := 0; i+piece <= len(text); i++ {
		h.pieces[text[i:i+piece]] = append(h.pieces[text[i:i+piece]], i)
	}
	return h
}

func (h *hider) hideSpellings(secret string) {
	h.hideSecret(secret)
	if len(secret) >= wordSize {
		h.hideSecret(base64.RawStdEncoding.EncodeToString([]byte(secret)))
	}
	if !strings.ContainsFunc(secret, needsEscape) {
		return
	}
	quoted, _ := json.Marshal(secret) // cannot fail on a string
	inJSON := string(quoted[1 : len(quoted)-1])
	for _, spelling := range []string{inJSON, asciiJSON(inJSON), url.QueryEscape(secret), url.PathEscape(secret), html.EscapeString(secret)} {
		h.hideSecret(spelling)
	}
}

func needsEscape(r rune) bool {
	return r >= utf8.RuneSelf || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_.", r)
}

// asciiJSON escapes as PHP does, and but for the slash as Python does.
func asciiJSON(inJSON string) string {
	ascii := strconv.QuoteToASCII(inJSON)
	return strings.NewReplacer(`\\`, `\`, `\"`, `"`, "/", `\/`).Replace(ascii[1 : len(ascii)-1])
}

func (h *hider) hideSecret(secret string) {
	for i := 0; i+piece <= len(secret); i++ {
		for _, at := range h.pieces[secret[i:i+piece]] {
			h.hide(at, at+piece)
		}
	}
	if secret == "" || len(secret) >= piece {
		return
	}
	for from := 0; ; {
		i := strings.Index(h.text[from:], secret)
		if i < 0 {
			return
		}
		begin, end := from+i, from+i+len(secret)
		if len(secret) >= wordSize || !h.inWord(begin-1) && !h.inWord(end) {
			h.hide(begin, end)
		}
		from = begin + 1
	}
}

func (h *hider) inWord(i int) bool {
	return i >= 0 && i < len(h.text) && (unicode.IsLetter(rune(h.text[i])) || unicode.IsDigit(rune(h.text[i])))
}

func (h *hider) hide(begin, end int) {
	for i := begin; i < end; i++ {
		h.hidden[i] = true
	}
}

func (h *hider) String() string {
	var b strings.Builder
	for i := range len(h.text) {
		if !h.hidden[i] {
			b.WriteByte(h.text[i])
		} else if i == 0 || !h.hidden[i-1] {
			b.WriteString(mask)
		}
	}
	return b.String()
}
