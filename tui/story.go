package tui

import (
	"fmt"
	"strconv"

	"charm.land/bubbles/v2/key"

	"github.com/resiltop/resiltop/diagnose"
)

// Story is a demonstration that runs beside the dashboard. Its methods must be
// safe for concurrent use, and the screen waits for all but Observe.
type Story interface {
	// Scenes names the scenes. The digit keys pick the first nine.
	Scenes() []string
	// Current gives the scene being played, from 0, and one line about it.
	Current() (scene int, caption string)
	// Play goes to a scene, from 0.
	Play(scene int)
	// Observe is given every report, in order.
	Observe(*diagnose.Report)
}

func sceneKeys(s Story) []key.Binding {
	var keys []key.Binding
	for i, name := range s.Scenes() {
		if digit := strconv.Itoa(i + 1); len(digit) == 1 {
			keys = append(keys, bind(digit, name, digit))
		}
	}
	return keys
}

// drawStory gives the caption, and the scenes too where there is room.
func drawStory(s Story, a area) []line {
	scene, caption := s.Current()
	var scenes line
	for i, name := range s.Scenes() {
		if label := fmt.Sprintf(" %d %s ", i+1, name); i == scene {
			scenes = join(scenes, badge.text(label))
		} else {
			scenes = join(scenes, muted.text(label))
		}
	}
	if a.height >= 30 && scenes.width() <= a.width {
		return []line{scenes, strong.text(" " + caption)}
	}
	return []line{join(badge.text(fmt.Sprintf(" %d ", scene+1)), strong.text(" "+caption))}
}
