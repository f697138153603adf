"""Descriptions of what a user wanted, as someone who looks for such runs would type them, by the tool that serves it.

They are model-written, and were written before `find` was tuned, from the tools' names alone. Do not edit them to
move a figure.
"""

AIRLINE = {
    "cancel_reservation": [
        "customer wants to cancel their booking",
        "the user asks for a cancellation and a refund",
        "passenger no longer wants to travel and would like their money back",
        "someone is trying to call off their trip",
        "client requested that their reservation be cancelled",
        "customers who cancel several upcoming flights",
        "a traveller is cancelling because their plans changed",
        "they want the agent to cancel the flight",
    ],
    "update_reservation_flights": [
        "customer wants to change their flight",
        "the user asks to move their trip to another day",
        "passenger would like to upgrade their cabin",
        "someone is trying to reschedule their return flight",
        "client wants to downgrade from business to economy",
        "traveller asks to switch to a nonstop flight",
        "they need an earlier or later departure than the one they booked",
        "customer modifies the flights in an existing reservation",
    ],
    "book_reservation": [
        "customer wants to book a new flight",
        "the user is buying a ticket",
        "someone asks the agent to make a new reservation",
        "passenger would like to book a one-way trip",
        "client is booking a flight and pays with their certificates",
        "traveller wants to reserve a seat on a flight to another city",
        "they want to purchase a round trip",
    ],
    "update_reservation_baggages": [
        "customer wants to add checked bags",
        "the user asks for extra luggage on their reservation",
        "passenger needs to bring more suitcases",
        "someone is adding baggage to their booking",
        "client would like to update the number of bags",
        "traveller pays for an additional bag",
    ],
    "update_reservation_passengers": [
        "customer wants to change the passenger on their booking",
        "the user asks to correct a traveller's name",
        "someone else will fly in their place",
        "client needs their passenger details updated",
    ],
    "send_certificate": [
        "customer complains about a delayed flight and wants compensation",
        "the user is given a voucher for their trouble",
        "passenger is upset and asks to be compensated",
        "someone receives a travel certificate as an apology",
        "client is frustrated that their flight was late",
    ],
    "transfer_to_human_agents": [
        "customer has to be handed over to a human",
        "the user insists on speaking with a supervisor",
    ],
}

SNIPS = {
    "add_to_playlist": [
        "user wants to add a song to their playlist",
        "someone is putting an artist on one of their lists",
        "the listener asks for an album to be added to a collection",
    ],
    "book_restaurant": [
        "customer wants to reserve a table",
        "someone is making dinner reservations for their family",
        "the user asks for a place where they can eat",
    ],
    "get_weather": [
        "user wants to know the forecast",
        "someone is asking whether it will rain where they live",
        "the person wonders how cold it is going to be",
    ],
    "play_music": [
        "user wants to listen to some music",
        "someone asks for their favourite artist to be played",
        "the customer would like to hear a song on a streaming service",
    ],
    "rate_book": [
        "user gives their rating of a book",
        "someone is scoring a novel that they have read",
        "the reader awards stars to a textbook",
    ],
    "search_creative_work": [
        "user is looking for a TV show by its title",
        "someone wants to find a video game",
        "the customer searches for a painting or a photograph",
    ],
    "search_screening_event": [
        "user wants to know when a film is showing",
        "someone asks about movie times at their local cinema",
        "the customer is checking which theatres have screenings nearby",
    ],
}

METATOOL = {
    "FinanceTool": ["user wants to know how their stocks are doing"],
    "ExchangeTool": ["customer is converting money between currencies"],
    "NewsTool": ["someone asks for the latest headlines"],
    "CharityTool": ["the user is looking for nonprofits that they can donate to"],
    "CourseTool": ["a student wants recommendations for online classes"],
    "StrologyTool": ["someone would like their horoscope read"],
    "LawTool": ["client has a question about legislation"],
    "ChartTool": ["user wants their data drawn as a graph"],
    "EarthquakeTool": ["the person asks whether there were earthquakes near them"],
    "NASATool": ["someone wants to see pictures of space"],
    "ResumeTool": ["applicant wants feedback on their CV"],
    "MemeTool": ["user asks the assistant to make a funny meme"],
    "GiftTool": ["customer needs a present for their mother"],
    "VideoSummarizeTool": ["someone wants a YouTube video summarised for them"],
    "DietTool": ["the user is counting their calories"],
    "TripTool": ["traveller wants to book their hotel"],
    "BookTool": ["a reader asks what they should read next"],
    "PodcastTool": ["listener is searching for podcasts"],
    "MusicTool": ["user wants a playlist made for them"],
    "WeatherTool": ["someone is asking whether it will rain tomorrow"],
    "RestaurantBookingTool": ["customer wants to reserve a table for dinner"],
    "HouseRentingTool": ["a tenant is looking for an apartment to rent"],
    "HousePurchasingTool": ["the client wants to buy their first home"],
    "JobTool": ["someone is hunting for a new job"],
    "RepoTool": ["developer is searching for repositories on GitHub"],
    "SEOTool": ["user wants their website to rank higher in search engines"],
    "Discount": ["shopper asks whether there are any coupons"],
    "PolishTool": ["the writer wants their text rewritten so that it reads better"],
    "Chess": ["someone would like to play chess"],
    "Tax_Calculator": ["customer wants their sales tax worked out"],
}
