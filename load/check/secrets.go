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
	// tokenSize is the least length of a word that is hidden for looking random.
	tokenSize = 20
	mask      = "***"
)

// Secrets are the values that no quote may show.
type Secrets struct {
	// Own are those of the request at hand. Any 12 characters of one are hidden.
	Own []string
	// Seen has those of the whole run. It may be nil.
	Seen *Seen
}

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
func SecretsIn(text string) (found []string) {
	text = text[:min(len(text), maxSearched)]
	for begin, end := range secretSpans(text) {
		decoded, _ := url.QueryUnescape(text[begin:end])
		found = append(found, text[begin:end], decoded)
	}
	return found
}

// Quote is a server's text between words of ours. Only [Secrets.Show] gives it out.
type Quote struct {
	Before, After string
	text          string
	cut           bool
}

// NewQuote copies the start of the text.
func NewQuote(before, text, after string) Quote {
	return Quote{before, after, strings.Clone(text[:min(len(text), maxSearched)]), len(text) > maxSearched}
}

func quoteBody(before string, a *Answer) Quote {
	if strings.TrimSpace(view(a.Body)) == "" {
		return Quote{Before: before + "an empty body"}
	}
	return NewQuote(before, view(a.Body), "")
}

// Show puts a quote on one line. It hides the secrets, in the spellings that
// servers echo, and whatever else looks like a token.
func (s Secrets) Show(q Quote) string {
	text := []rune(strings.Join(strings.Fields(strings.ToValidUTF8(s.Hide(q.text), "\ufffd")), " "))
	if len(text) > maxQuote || q.cut {
		text = append(text[:min(len(text), maxQuote)], '…')
	}
	return q.Before + string(text) + q.After
}

// Hide puts *** in place of the secrets.
func (s Secrets) Hide(text string) string {
	h := newHider(text)
	for _, secret := range s.Own {
		for spelling := range spellings(secret) {
			h.hideSecret(spelling)
		}
	}
	h.hideSeen(s.Seen)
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

var longWord = regexp.MustCompile(`[\w+-]{` + strconv.Itoa(tokenSize) + `,}=*`)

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

// spellings yields a secret as it is, and as a server may have encoded it.
func spellings(secret string) iter.Seq[string] {
	return func(yield func(string) bool) {
		if !yield(secret) || len(secret) >= wordSize && !yield(base64.RawStdEncoding.EncodeToString([]byte(secret))) {
			return
		}
		if !strings.ContainsFunc(secret, needsEscape) {
			return
		}
		quoted, _ := json.Marshal(secret) // cannot fail on a string
		inJSON := string(quoted[1 : len(quoted)-1])
		for _, spelling := range []string{inJSON, asciiJSON(inJSON), url.QueryEscape(secret), url.PathEscape(secret), html.EscapeString(secret)} {
			if spelling != secret && !yield(spelling) {
				return
			}
		}
	}
}

func needsEscape(r rune) bool {
	return r >= utf8.RuneSelf || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_.", r)
}

// asciiJSON escapes as PHP does, and but for the slash as Python does.
func asciiJSON(inJSON string) string {
	ascii := strconv.QuoteToASCII(inJSON)
	return phpEscapes.Replace(ascii[1 : len(ascii)-1])
}

var phpEscapes = strings.NewReplacer(`\\`, `\`, `\"`, `"`, "/", `\/`)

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
		h.hideMatch(from+i, from+i+len(secret))
		from += i + 1
	}
}

func (h *hider) hideSeen(seen *Seen) {
	if seen.isEmpty() {
		return
	}
	for begin := range len(h.text) {
		for end := begin + 1; end <= min(begin+piece, len(h.text)); end++ {
			if seen.has(h.text[begin:end]) {
				h.hideMatch(begin, end)
			}
		}
	}
}

func (h *hider) hideMatch(begin, end int) {
	if end-begin >= wordSize || !h.inWord(begin-1) && !h.inWord(end) {
		h.hide(begin, end)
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
